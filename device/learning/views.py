"""One camera's folder of histories: that of its present view, and that of the one before."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

from oddwatch.device.learning.history import History
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.matching import same_view
from oddwatch.export.atomic import write_whole

log = logging.getLogger(__name__)


class Views:
    """Each history is in a numbered folder, and the highest is the present one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        numbers = sorted(int(path.name) for path in folder.glob("*") if path.name.isdecimal())
        self._number = numbers[-1] if numbers else 1
        self.present = self._history(self._number)
        self.earlier = self._history(numbers[-2]) if len(numbers) > 1 else None
        for draft in folder.glob("*/.*.tmp"):
            with suppress(OSError):
                draft.unlink()

    def starting_model(self, given: Bundle | None) -> Bundle | None:
        """Return the learned model, unless the owner has `given` another since it was learned."""
        if given is None:
            return self.present.model()
        with suppress(OSError):
            if (self._folder / "given").read_text() == given.hash:
                return self.present.model() or given
        try:
            self.adopt(given, self.present.model())
        except (InputError, OSError) as error:  # A full disk is no reason not to watch.
            log.error("What is learned may not outlast a restart: %s.", error)
        return given

    def adopt(self, given: Bundle, working: Bundle | None) -> None:
        """Store a model from the owner. The periods stay if they are of its view and working size."""
        view = working and working.view
        size = given.view and (given.view.width, given.view.height)
        if not (working and view and (view.width, view.height) == size and same_view(given, working)):
            self.start_again()
        self.present.keep_model(given)
        write_whole(self._folder / "given", given.hash.encode(), private=True)

    def start_again(self, wall_s: float = 0.0) -> None:
        """Begin an empty history. The present one becomes the earlier one, if it got as far as a model."""
        dropped: History | None = self.present
        if self.present.model_path.exists():
            dropped, self.earlier = self.earlier, self.present
        self._number += 1
        self.present = self._history(self._number)
        self.present.begin(wall_s)
        if dropped:
            shutil.rmtree(dropped.folder, ignore_errors=True)

    def go_back(self) -> None:
        """Make the earlier history the present one."""
        earlier, self.earlier = self.earlier, None
        self.start_again()
        if earlier:
            shutil.rmtree(self.present.folder, ignore_errors=True)
            with suppress(OSError):  # The model is then stored again with the next refit.
                earlier.folder.replace(self.present.folder)

    def _history(self, number: int) -> History:
        return History(self._folder / str(number))
