"""Prints figures as they come, and keeps them for the Markdown table and the chart."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from pathlib import Path

from . import chart


@dataclass(frozen=True)
class Ratio:
    """A figure of ces's over the one that it is compared with, and its target if it has one."""

    value: float
    at_least: float | None = None
    at_most: float | None = None
    # Why the target counts as met all the same.
    excuse: str = ""

    def verdict(self) -> str:
        if self.at_least is not None:
            target, is_met = f"at least {self.at_least:g}x", self.value >= self.at_least
        elif self.at_most is not None:
            target, is_met = f"at most {self.at_most:g}x", self.value <= self.at_most
        else:
            return ""
        if not is_met and self.excuse:
            return f"{target}: met, as {self.excuse}"
        return f"{target}: {'met' if is_met else 'MISSED'}"


@dataclass(frozen=True)
class _Row:
    name: str
    value: str
    ratio: str
    verdict: str
    note: str


@dataclass
class Report:
    preamble: str = ""
    _tables: list[tuple[str, list[_Row]]] = field(default_factory=list)
    _panels: dict[str, Mapping[str, float]] = field(default_factory=dict)

    def table(self, title: str) -> None:
        """Starts the table that the next figures go into."""
        self._tables.append((title, []))
        print(f"\n{title}", flush=True)

    def figure(
        self, name: str, value: float, unit: str, ratio: Ratio | None = None, note: str = ""
    ) -> None:
        times, verdict = (f"{number(ratio.value)}x", ratio.verdict()) if ratio else ("", "")
        self._tables[-1][1].append(_Row(name, f"{number(value)} {unit}", times, verdict, note))
        remarks = "; ".join(filter(None, [verdict, note]))
        print(f"  {name:46}{number(value):>9} {unit:12}{times:>8}  {remarks}".rstrip(), flush=True)

    def plot(self, title: str, bars: Mapping[str, float]) -> None:
        """Adds a panel to the chart."""
        self._panels[title] = bars

    def write(self, directory: Path) -> None:
        lines = [self.preamble]
        for title, rows in self._tables:
            lines += ["", f"### {title}", ""]
            lines += ["| | Measured | Ratio | Target | Note |", "|---|--:|--:|---|---|"]
            lines += [f"| {' | '.join(astuple(row))} |" for row in rows]
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "results.md").write_text("\n".join(lines) + "\n")
        if self._panels:
            (directory / "chart.svg").write_text(chart.draw(self._panels, number))


def number(value: float) -> str:
    """Three significant digits, or all the whole ones."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
