"""Values as whole numbers with a whole-number window, since viewers round after any rescale."""

import math
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

MAX_STORED = 2**15 - 1  # some readers take every 16-bit pixel for signed
USUAL_EXPONENT = 3  # one factor for a whole cohort, wherever the values allow it
FEWEST_LEVELS = 100
WINDOW_PERCENTILE = 99.5


@dataclass(frozen=True)
class Levels:
    """A pixel is a value times `factor`, a power of ten. `black` and `white` are pixels."""

    factor: float
    black: int
    white: int

    @classmethod
    def of(cls, voxels: np.ndarray) -> "Levels":
        low, high = min(float(voxels.min()), 0.0), float(np.percentile(voxels, WINDOW_PERCENTILE))
        exponent = USUAL_EXPONENT
        if high > low:
            exponent = max(exponent, math.ceil(math.log10(FEWEST_LEVELS / (high - low))))
        if largest := max(float(voxels.max()), -low):
            exponent = min(exponent, math.floor(math.log10(MAX_STORED / largest)))
        factor = 10.0**exponent
        return cls(factor, round(low * factor), round(high * factor))

    def pixels(self, values: np.ndarray) -> bytes:
        return (values.astype(float) * self.factor).round().astype("<i2").tobytes()

    def describe(self, image: Dataset) -> None:
        """Set the window, and state the factor for people and for programs."""
        image.BitsAllocated, image.BitsStored, image.HighBit = 16, 16, 15
        image.PixelRepresentation = int(self.black < 0)
        image.RescaleIntercept, image.RescaleSlope, image.RescaleType = "0", "1", "US"
        half_width = (self.white - self.black) // 2 + 1
        image.WindowCenter, image.WindowWidth = str(self.black + half_width), str(2 * half_width)
        image.ImageComments = f"Pixels are {self.factor:g} times the values of the NIfTI file."
        image.RealWorldValueMappingSequence = [self._mapping()]

    def _mapping(self) -> Dataset:
        units, mapping = Dataset(), Dataset()
        units.CodeValue, units.CodingSchemeDesignator, units.CodeMeaning = "1", "UCUM", "no units"
        mapping.MeasurementUnitsCodeSequence = [units]
        mapping.LUTLabel, mapping.LUTExplanation = "VALUE", "The values of the NIfTI file"
        mapping.RealWorldValueIntercept, mapping.RealWorldValueSlope = 0.0, 1 / self.factor
        kind = "SS" if self.black < 0 else "US"
        mapping.add_new("RealWorldValueFirstValueMapped", kind, self.black)
        mapping.add_new("RealWorldValueLastValueMapped", kind, MAX_STORED)
        return mapping
