"""A plan in the making."""

from typing import Any

from hinton_recipes.planning import defaults
from hinton_recipes.plans import Plan


class Draft:
    """Collects choices, each with its reason. Those made so far are attributes."""

    def __init__(self, reasons: dict[str, str], **fields: Any) -> None:
        self._reasons, self._fields = reasons, fields

    def __getattr__(self, name: str) -> Any:
        return self._fields[name] if name in self._fields else getattr(Plan, name)

    @property
    def limits(self) -> defaults.Effort:
        return defaults.at(self.effort, defaults.EFFORTS)

    @property
    def categories(self) -> tuple[tuple[int, int], ...]:
        return self.encoding.categories if self.encoding else ()

    def set(self, **fields: Any) -> None:
        """Records `fields`, and leaves any reasons as they are."""
        self._fields |= fields

    def choose(self, reason: str, **fields: Any) -> None:
        """Records `fields`. The plan prints the first of them, with `reason`."""
        self.set(**fields)
        self._reasons[next(iter(fields))] = reason

    def finish(self) -> Plan:
        return Plan(**self._fields, reasons=self._reasons)
