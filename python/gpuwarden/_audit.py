"""`audit`: totals and findings."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta, timezone
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from . import _display
from ._call import Error, Inputs, Json, LogOptions, Logs, Path, flags, joined, paths_of, report
from ._result import Key, Result
from ._table import Table, table_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

By: TypeAlias = Literal["class", "owner", "job", "user", "account", "namespace"]
Moment: TypeAlias = str | date | timedelta

ROW_KEYS: dict[str, dict[str, type]] = {
    "class": {"verdict": str},
    "owner": {"users": str},
    "job": {"job": str, "user": str, "account": str, "namespace": str, "verdict": str},
    "user": {"user": str, "jobs": int, "verdict": str},
    "account": {"account": str, "jobs": int, "verdict": str},
    "namespace": {"namespace": str, "jobs": int, "verdict": str},
}
AMOUNTS = dict.fromkeys(
    ["hours", "energy_kwh", "waste_hours", "tensor_flops_low", "tensor_flops_high", "cost"], float
)
FINDING = {"kind": str, "gpu_hours": float, "evidence": str, "advice": str}
VIOLATION = {"status": str, "rule": str, "gpu": str, "message": str, "start": str, "end": str}


class Range(NamedTuple):
    """Bounds on a quantity that the counters do not give exactly."""

    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.low:.2g} to {self.high:.2g}"


class Totals(Result):
    """Sums over all GPUs. One whose signal was never read is None."""

    hours = Key[float]("GPU hours with readings.")
    energy_kwh = Key[float | None]("The integral of the power readings.")
    waste_hours = Key[float | None]("GPU hours that were held and idle.")
    cost = Key[float | None]("At the prices that were given.")

    @property
    def tensor_flops(self) -> Range | None:
        """Operations on the tensor cores, over the precisions that they may have had."""
        flops = self.json["tensor_flops"]
        return Range(flops["low"], flops["high"]) if flops else None

    def __repr__(self) -> str:
        amounts = [(self.hours, "GPU hours"), (self.energy_kwh, "kWh")]
        amounts += [(self.waste_hours, "hours wasted"), (self.cost, "in cost")]
        known = [f"{value:.3g} {unit}" for value, unit in amounts if value is not None]
        return ", ".join(
            known + [f"{flops} tensor FLOPs" for flops in [self.tensor_flops] if flops]
        )


class Audit(Result):
    """Where the GPU time went, and whether a policy was kept."""

    coverage = Key[float | None]("The share of the time that has readings.")
    limits = Key[list[str]]("What these logs could not show, in sentences.")

    def __init__(self, json: Json, by: By = "class") -> None:
        super().__init__(json)
        self.by = by

    @property
    def total(self) -> Totals:
        """The sums over everything."""
        return Totals(self.json["total"])

    @property
    def totals(self) -> Table:
        """A row for each class, job, user or whatever else `by` names."""
        rows = self.json[f"by_{self.by}"]
        return table_of(rows, ROW_KEYS[self.by] | AMOUNTS, without=["findings", "tenants"])

    @property
    def findings(self) -> Table:
        """Time that jobs could have saved, with the most at stake first."""
        rows = [
            {"job": job["job"], "user": job["user"], **finding}
            for job in self.json["by_job"]
            for finding in job["findings"]
        ]
        rows.sort(key=lambda row: -row["gpu_hours"])
        return table_of(rows, {"job": str, "user": str} | FINDING)

    @property
    def status(self) -> str | None:
        """With a policy, whether it was `kept`, `broken` or `unverified`."""
        policy = self.json["policy"]
        return str(policy["status"]) if policy else None

    @property
    def violations(self) -> Table:
        """Each time that the policy was broken, or could not be verified."""
        policy = self.json["policy"]
        return table_of(policy["findings"] if policy else [], VIOLATION, without=["tenants"])

    def _headline(self) -> str:
        covered = (
            "" if self.coverage is None else f" Readings cover {self.coverage:.1%} of the time."
        )
        return f"{_display.count(len(self.json['gpus']), 'GPU')}: {self.total!r}.{covered}"

    def _shown(self, totals: Table) -> list[str]:
        names = ROW_KEYS[self.by] | AMOUNTS
        return [name for name in names if any(value is not None for value in totals[name])]

    def _policy(self) -> str:
        return f"The policy is {self.status}." if self.status else ""

    def __repr__(self) -> str:
        totals, violations = self.totals, self.violations
        findings = [
            f"{row['job'] or row['user']}: {row['evidence']} {row['advice']}"
            for row in self.findings
        ]
        breaches = [f"{row['gpu'] or row['rule']}: {row['message']}" for row in violations]
        parts = [
            self._headline(),
            totals._text(self._shown(totals)) if totals else f"No {self.by} is known.",
            _display.listing(findings),
            "\n".join(filter(None, [self._policy(), _display.listing(breaches)])),
            _display.lines(*self.limits),
        ]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        totals, findings, violations = self.totals, self.findings, self.violations
        parts = [
            _display.heading(self._headline()),
            totals._html(self._shown(totals)) if totals else f"<p>No {self.by} is known.</p>",
            findings._html(["job", "user", *FINDING]) if findings else "",
            _display.heading(self._policy()) if self.status else "",
            violations._html(["status", "gpu", "message"]) if violations else "",
            _display.paragraph(self.limits),
        ]
        return "".join(parts)


def audit(
    logs: Logs | None = None,
    *,
    by: By = "class",
    job: str | int | None = None,
    policy: Path | None = None,
    expect: str | Iterable[str] | None = None,
    baseline: Path | None = None,
    sacct: Path | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    host: str | None = None,
    price_kwh: float | None = None,
    price_hour: float | None = None,
    prometheus: str | None = None,
    label: Mapping[str, str] | None = None,
    token_file: Path | None = None,
    model: Path | None = None,
    out: Path | Iterable[Path] | None = None,
    force: bool = False,
    **options: Unpack[LogOptions],
) -> Audit:
    """Totals the hours, energy and waste in some logs or on a Prometheus server.

    `by` chooses the rows of `totals`. A broken policy is no exception: look at `status`. A
    `timedelta` in `since` or `until` is a time ago, and a `datetime` without a zone is in UTC.
    `out` also writes the report, as .html, .json or .csv.
    """
    if by not in ROW_KEYS:
        raise Error(f"invalid value {by!r} for by: give one of {', '.join(ROW_KEYS)}")
    own = flags(
        by=None if by in ("class", "owner") or job is not None else by,
        job=job,
        policy=paths_of(policy),
        expect=joined(expect),
        baseline=paths_of(baseline),
        sacct=paths_of(sacct),
        since=_moment(since),
        until=_moment(until),
        host=host,
        price_kwh=price_kwh,
        price_hour=price_hour,
        prometheus=prometheus,
        label=[f"{name}={value}" for name, value in (label or {}).items()],
        token_file=paths_of(token_file),
        model=paths_of(model),
        out=paths_of(out),
        force=force,
    )
    inputs = Inputs(logs, options)
    answer = (inputs if prometheus else inputs.required()).run("audit", own)
    return report(answer, lambda json: Audit(json, by))


def _moment(moment: Moment | None) -> str | None:
    if isinstance(moment, timedelta):
        return f"{moment // timedelta(microseconds=1)}us"
    if isinstance(moment, datetime):
        utc = moment.astimezone(timezone.utc) if moment.tzinfo else moment
        return utc.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return None if moment is None else str(moment)
