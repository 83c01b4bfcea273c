"""An audit's findings, as text, HTML and JSON."""

import dataclasses
import html
import json
import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hinton_recipes.inspection.health import Health

_COLOURS = {"FAULT": "#d32f2f", "fail": "#c77700", "skipped": "gray", "pass": "#2e8b57"}


@dataclasses.dataclass(frozen=True)
class Finding:
    """How a model stands against one rule.

    Attributes:
        rule: The rule's key.
        status: `"pass"`, `"fail"`, or `"skipped"` where it cannot be known.
        evidence: What was measured.
        remedy: What to do, if anything.
        layers: The names of the layers at fault.
        fault: Whether it stops learning. Other failures only depart from the rule.
    """

    rule: str
    status: str
    evidence: str
    remedy: str = ""
    layers: tuple[str, ...] = ()
    fault: bool = False

    @property
    def label(self) -> str:
        return "FAULT" if self.fault else self.status

    def __str__(self) -> str:
        text = f"{self.label:<9}{self.rule:<22}{self.evidence}"
        lines = textwrap.wrap(text, 96, subsequent_indent=" " * 31)
        remedy = textwrap.wrap(
            self.remedy, 96, initial_indent=" " * 31 + "> ", subsequent_indent=" " * 33
        )
        return "\n".join(lines + remedy)


class Report(Mapping[str, Finding]):
    """One `Finding` for each rule, by its key. Faults come first.

    Attributes:
        name: The model's name.
        layers: Each hidden layer's measurements, by name.
    """

    def __init__(
        self, name: str, findings: Iterable[Finding], layers: dict[str, Health]
    ) -> None:
        self.name, self.layers = name, layers
        ordered = sorted(findings, key=lambda f: list(_COLOURS).index(f.label))
        self._findings = {finding.rule: finding for finding in ordered}

    def __getitem__(self, rule: str) -> Finding:
        return self._findings[rule]

    def __iter__(self) -> Iterator[str]:
        return iter(self._findings)

    def __len__(self) -> int:
        return len(self._findings)

    @property
    def faults(self) -> list[Finding]:
        """The findings that stop learning."""
        return [finding for finding in self.values() if finding.fault]

    def _headline(self) -> str:
        departures = sum(finding.label == "fail" for finding in self.values())
        return (
            f"Audit of {self.name!r}. Faults that stop learning: {len(self.faults)}. "
            f"Other departures from the rules: {departures}."
        )

    def to_json(self) -> str:
        """Returns the findings and measurements as JSON, with null for NaN."""

        def record(item: Any) -> dict[str, Any]:
            return {
                key: None if isinstance(v, float) and not math.isfinite(v) else v
                for key, v in vars(item).items()
            }

        findings = {rule: record(finding) for rule, finding in self.items()}
        layers = {name: record(health) for name, health in self.layers.items()}
        return json.dumps({"model": self.name, "findings": findings, "layers": layers})

    def __repr__(self) -> str:
        return "\n".join([self._headline(), *map(str, self.values())])

    def _repr_html_(self) -> str:
        def row(tag: str, cells: Iterable[str], colour: str = "inherit") -> str:
            style = "text-align:left;vertical-align:top;padding:4px 8px"
            styles = [f"{style};font-weight:bold;color:{colour}", *[style] * 3]
            return "<tr>{}</tr>".format(
                "".join(
                    f'<{tag} style="{style}">{html.escape(cell)}</{tag}>'
                    for style, cell in zip(styles, cells, strict=True)
                )
            )

        rows = [row("th", ("Status", "Rule", "Evidence", "Remedy"))] + [
            row("td", (f.label, f.rule, f.evidence, f.remedy), _COLOURS[f.label])
            for f in self.values()
        ]
        # Jupyter would otherwise typeset what stands between two dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p>{html.escape(self._headline())}</p><table>{''.join(rows)}</table></div>"
        )
