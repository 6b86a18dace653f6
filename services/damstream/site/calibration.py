"""From raw readings to engineering units."""

import math
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Annotated, Literal, Protocol

import msgspec

from damstream.site.formula import instruments_in, parse_formula
from damstream.site.values import METRES, Moment, Positive, Section

GRAVITY = 9.80665
_PASCALS = {
    "Pa": 1.0, "hPa": 100.0, "kPa": 1e3, "MPa": 1e6, "mbar": 100.0, "bar": 1e5, "psi": 6894.757293168,
    "mH2O": 1000 * GRAVITY, "cmH2O": 10 * GRAVITY, "ftH2O": 304.8 * GRAVITY,
}  # fmt: skip
_PER_CUBIC_METRE_A_SECOND = {"m3/s": 1.0, "m3/h": 3600.0, "L/s": 1e3, "L/min": 6e4}

Length = Literal["m", "cm", "mm", "ft", "in"]


class Linear(Section, frozen=True, kw_only=True):
    gauge_factor: float
    zero_reading: float
    sign: Literal["R1-R0", "R0-R1"]  # makers differ, so there is no default


class Thermal(Section, frozen=True, kw_only=True):
    instrument: str
    factor: float
    zero_reading: float


class Barometric(Thermal, frozen=True, kw_only=True):
    """Its `factor` turns the barometer's unit into the gauge's: 0.1 from mbar to kPa."""


class Elevation(Section, frozen=True, kw_only=True):
    tip: float
    pressure_unit: Literal["Pa", "hPa", "kPa", "MPa", "mbar", "bar", "psi", "mH2O", "cmH2O", "ftH2O"]
    unit: Length = "m"
    water_density: Positive = 1000.0  # kg/m³


class Weir(Section, frozen=True, kw_only=True):
    angle: Annotated[float, msgspec.Meta(gt=0, lt=180)]  # of the V, in degrees
    head_unit: Length
    flow_unit: Literal["m3/s", "m3/h", "L/s", "L/min"]
    vertex: float = 0.0  # the reading when the water stands at the bottom of the V
    discharge_coefficient: Positive = 0.58


class Calibration(Section, frozen=True, kw_only=True):
    """One period of an instrument's life. The steps apply in the order of the fields."""

    since: Moment | None = None
    serial: str = ""
    hz_to_digits: bool = False
    linear: Linear | None = None
    polynomial: Annotated[tuple[float, ...], msgspec.Meta(max_length=8)] = ()  # highest power first, as on the sheet
    temperature: Thermal | None = None
    barometer: Barometric | None = None
    scale: float = 1.0
    elevation: Elevation | None = None
    weir: Weir | None = None
    baseline: float = 0.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        if self.linear and self.polynomial:
            raise ValueError("give `linear` or `polynomial`, not both")
        if self.elevation and self.weir:
            raise ValueError("give `elevation` or `weir`, not both")
        if len(self.polynomial) == 1:
            raise ValueError("`polynomial` is such as [A, B, C], for A·R² + B·R + C")
        if set(instruments_in(parse_formula(self.formula, calibration=True))) != set(self.instruments):
            raise ValueError("every coefficient must be a finite number")

    @property
    def instruments(self) -> tuple[str, ...]:
        return tuple(partner.instrument for partner in (self.temperature, self.barometer) if partner)

    @property
    def formula(self) -> str:
        """All the steps as one formula of the `raw` reading."""
        x = "(raw * raw / 1000)" if self.hz_to_digits else "raw"
        if linear := self.linear:
            change = f"{x} - {linear.zero_reading}" if linear.sign == "R1-R0" else f"{linear.zero_reading} - {x}"
            x = f"{linear.gauge_factor} * ({change})"
        if self.polynomial:
            x = " + ".join(f"{factor} * {x} ** {power}" for power, factor in enumerate(reversed(self.polynomial)))
        for sign, partner in (("+", self.temperature), ("-", self.barometer)):
            if partner:
                x = f"{x} {sign} optional({partner.factor} * ({partner.instrument!r} - {partner.zero_reading}))"
        x = f"({x}) * {self.scale}"
        if water := self.elevation:
            head_per_pressure = _PASCALS[water.pressure_unit] / (water.water_density * GRAVITY) / METRES[water.unit]
            x = f"{water.tip} + {x} * {head_per_pressure}"
        if weir := self.weir:
            shape = (
                weir.discharge_coefficient * 8 / 15 * math.sqrt(2 * GRAVITY) * math.tan(math.radians(weir.angle / 2))
            )
            head_m = f"max(0, {x} - {weir.vertex}) * {METRES[weir.head_unit]}"
            x = f"{shape * _PER_CUBIC_METRE_A_SECOND[weir.flow_unit]} * ({head_m}) ** 2.5"
        return f"{x} - {self.baseline} + {self.offset}"


class Convertible(Protocol):
    @property
    def calibration(self) -> tuple[Calibration, ...]: ...
    @property
    def formula(self) -> str: ...


def inputs_of(instrument: Convertible) -> tuple[str, ...]:
    """The other instruments that this one's value needs."""
    if instrument.formula:
        return instruments_in(parse_formula(instrument.formula))
    return tuple(dict.fromkeys(name for period in instrument.calibration for name in period.instruments))


def check_conversions(instruments: Mapping[str, Convertible]) -> dict[str, tuple[str, ...]]:
    """Raise ValueError for a calibration or a formula that cannot work. Returns the inputs of each instrument."""
    inputs = {}
    for name, instrument in instruments.items():
        try:
            inputs[name] = inputs_of(instrument)
            if instrument.formula and (instrument.calibration or not inputs[name]):
                raise ValueError("a formula names at least one instrument, and takes the place of a calibration")
            for former, period in pairwise(instrument.calibration):
                if period.since is None or (former.since is not None and period.since <= former.since):
                    raise ValueError("each calibration after the first needs a `since`, later than the one before")
        except ValueError as error:
            raise ValueError(f"[instruments.{name}]: {error}") from None
    try:
        TopologicalSorter({name: used for name, used in inputs.items() if used}).prepare()
    except CycleError as error:
        raise ValueError(f"these instruments are computed from one another: {' -> '.join(error.args[1])}") from None
    return inputs
