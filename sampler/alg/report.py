"""What ALG did in a sampler, or why it did nothing."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

from ...filters.lowpass import DownUp
from ..lever.report import LeverReport


@dataclass(frozen=True, kw_only=True)
class ALGReport(LeverReport):
    kind: ClassVar[str] = "alg"
    lever: ClassVar[str] = "ALG"
    verb: ClassVar[str] = "filter"

    mode: str
    filter: str
    filtered_steps: list[int] = field(default_factory=list)
    extra_passes: int = 0
    first_frame_restored: bool = False

    @property
    def acted_steps(self) -> list[int]:
        return self.filtered_steps

    def followed_by(self, later: "ALGReport") -> "ALGReport":
        return replace(
            super().followed_by(later),
            filtered_steps=[*self.filtered_steps, *later.filtered_steps],
            extra_passes=self.extra_passes + later.extra_passes,
            first_frame_restored=later.first_frame_restored,
        )

    def text(self) -> str:
        settings = [self.mode]
        if self.strength != 1:
            settings.append(f"strength {self.strength:g}")
        if self.filter != str(DownUp()):
            settings.append(self.filter)
        cost = f"{self.extra_passes} extra pass{'' if self.extra_passes == 1 else 'es'}"
        restored = ["first frame restored at the end"] if self.first_frame_restored else []
        return self._sentence(settings, cost, restored)
