"""Incidents are by place, and those of one happening share a group."""

from oddwatch.device.demo.street import (
    EAST_Y,
    ROAD_Y,
    WEST_Y,
    Street,
    box,
    car,
    cyclist,
    eastward,
    walker,
    westward,
)
from oddwatch.edge import Settings
from tests.staging import incidents, play, usual


def test_an_open_alarm_hides_no_other_of_its_kind_elsewhere(street_bundle):
    first, second = incidents(
        play(street_bundle, usual(70).adding(box((60, EAST_Y), 5), box((250, WEST_Y), 40)))
    )
    assert (first.kind, second.kind) == ("change", "change")
    assert first.end_time > second.start_time > 45
    assert first.box[2] < 120 and second.box[0] > 200
    assert first.group != second.group


def test_two_things_that_move_at_once_are_two_incidents(street_bundle):
    both = cyclist(westward(EAST_Y, margin=18), 2), car(eastward(ROAD_Y + 8, margin=38), 2)
    found = incidents(play(street_bundle, Street(10, both)))
    assert [event.kind for event in found] == ["motion", "motion"]
    assert found[0].start_time < found[1].start_time < found[0].end_time


def test_a_delivery_is_one_group_and_a_later_one_another(street_bundle):
    def delivery(start_s, x):
        way = [(x, 190), (x, ROAD_Y), (x + 1, 190)]
        return walker(way, start_s, wait_s=6), box((x, ROAD_Y), start_s + 3)

    found = incidents(play(street_bundle, usual(90).adding(*delivery(4, 80), *delivery(55, 240))))
    early, late = ([event for event in found if (event.start_time < 50) == side] for side in (True, False))
    assert len({event.kind for event in early}) > 1
    assert {event.group for event in early} == {early[0].incident}
    assert {event.group for event in late} == {late[0].incident}


def test_what_goes_on_and_on_at_one_place_becomes_another_happening(street_bundle, monkeypatch):
    monkeypatch.setattr("oddwatch.edge.incidents.LONGEST_GROUP_S", 30)
    riders = tuple(cyclist(westward(margin=18), 1 + 12 * turn) for turn in range(5))
    found = incidents(play(street_bundle, Street(56, riders), settings=Settings(online=False)))
    assert [event.group for event in found] == [1, 1, 1, 4, 4]
