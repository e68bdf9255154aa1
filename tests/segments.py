"""Cuts video as a recorder does, without changing a frame."""

from datetime import UTC, datetime
from itertools import groupby

import av


def frigate_path(root, start_s, camera="yard"):
    path = root / f"{datetime.fromtimestamp(start_s, UTC):%Y-%m-%d/%H/{camera}/%M.%S}.mp4"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def cut(video, root, start_s, keyframes=1, camera="yard"):
    """Write a Frigate tree with so many keyframes in each file, and return the files."""
    paths, seen = [], -1

    def number(packet):
        nonlocal seen
        seen += packet.is_keyframe
        return seen // keyframes

    with av.open(video) as source:
        stream = source.streams.video[0]
        for _, group in groupby((packet for packet in source.demux(stream) if packet.size), number):
            packets = list(group)
            first = packets[0].pts
            paths.append(frigate_path(root, start_s + float(first * stream.time_base), camera))
            with av.open(paths[-1], "w") as output:
                copy = output.add_stream_from_template(stream)
                for packet in packets:
                    packet.pts, packet.dts, packet.stream = packet.pts - first, packet.dts - first, copy
                    output.mux(packet)
    return paths
