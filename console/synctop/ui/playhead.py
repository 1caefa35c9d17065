"""The moment that the screen shows, and how it moves."""

from dataclasses import dataclass

SLOWEST, FASTEST = 0.25, 256


@dataclass
class Playhead:
    time: float | None = None  # None rides on the newest reading
    playing: bool = False
    speed: float = 1
    touched: bool = False  # the user has taken charge of time

    def seek(self, time: float, span: tuple[float, float], growing: bool) -> None:
        """Going past the end of what is still growing rides on it."""
        self.touched = True
        self.time = None if growing and time > span[1] else max(span[0], min(time, span[1]))
        if self.time is None:
            self.playing, self.speed = False, 1

    def advance(self, seconds: float, span: tuple[float, float], growing: bool) -> None:
        """A live history forgets its oldest part, which can overtake a pause."""
        if self.time is not None and (self.playing or self.time < span[0]):
            self.seek(self.time + seconds * self.speed * self.playing, span, growing)

    def change_speed(self, factor: float) -> None:
        self.speed = max(SLOWEST, min(self.speed * factor, FASTEST))
