from typing import final

@final
class Governor:
    @property
    def pause(self) -> float: ...
    @property
    def owner(self) -> int: ...
    def simulate(
        self, time: float, leader: int, serial: float, parallel: float, preempted: int = 0
    ) -> bool: ...

@final
class Threshold:
    def simulate(
        self,
        time: float,
        seats: int,
        extra_bytes: float,
        cost: float,
        share: float,
        leader: int = 0,
    ) -> bool: ...
