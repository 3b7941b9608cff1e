"""A proposed change, and the finding that describes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tb_kernel_plugin.columnar.arrays import Flags, Floats, Ints, sorted_distinct
from tb_kernel_plugin.replay.build import Model
from tb_kernel_plugin.replay.changes import Change


@dataclass(frozen=True)
class Claim:
    """What a fix would do, in parts."""

    spans: Ints
    """The span that each part shortens, or -1 for a part that only carries an amount."""
    kept: Floats
    """The share of that span which the fix leaves."""
    blamed: Ints
    """The event that is at fault."""
    amounts: Floats
    """How the saving is divided. Once the claim is priced, they add up to the likeliest one."""
    ends: tuple[float, float] = (1, 1)
    """The least and the greatest saving, as multiples of that."""

    def __getitem__(self, which: Flags | Ints | slice) -> "Claim":
        parts = {n: getattr(self, n)[which] for n in ("spans", "kept", "blamed", "amounts")}
        return replace(self, **parts)

    def __add__(self, other: "Claim") -> "Claim":
        return Claim.join([self, other])

    @staticmethod
    def of(
        spans: Ints, blamed: Ints, amounts: Ints | Floats | int, kept: Floats | float = 0
    ) -> "Claim":
        shares, weights = (np.broadcast_to(v, len(spans)).astype(float) for v in (kept, amounts))
        return Claim(spans, shares, blamed, weights)

    @staticmethod
    def join(claims: Sequence["Claim"]) -> "Claim":
        return Claim(
            np.concatenate([claim.spans for claim in claims]),
            np.concatenate([claim.kept for claim in claims]),
            np.concatenate([claim.blamed for claim in claims]),
            np.concatenate([claim.amounts for claim in claims]),
        )

    @property
    def total(self) -> float:
        return float(self.amounts.sum())

    @property
    def culprits(self) -> Ints:
        return sorted_distinct(self.blamed[self.amounts > 0])

    def worth(self, saving: float) -> "Claim":
        return replace(self, amounts=self.amounts * (saving / self.total))

    def change(self, model: Model) -> Change:
        real = self.spans >= 0
        return Change.of(model, self.spans[real], self.kept[real])


@dataclass(frozen=True)
class Finding:
    type: str
    claim: Claim
    title: str
    evidence: str
    method: str
    advice: str
    events: Ints | None = None
    """Those that its words count, where they are more than the claim's culprits."""
    view: str = "kernels"
    rank: int | None = None
    source: str | None = None
    """Where that is not the blamed events' own."""
