"""A hospital's export of one head exam: 19 series in one folder, under meaningless names."""

import numpy as np

from tests.dicom_builders import AXIAL, CORONAL, SAGITTAL, pixels, save, series

MPRAGE = {"ScanningSequence": ["GR", "IR"], "EchoTime": 3, "RepetitionTime": 2300, "FlipAngle": 9}
TSE = {"EchoTime": 100, "RepetitionTime": 4500}
FLAIR = {
    "ScanningSequence": ["SE", "IR"],
    "EchoTime": 120,
    "RepetitionTime": 9000,
    "InversionTime": 2500,
}
EPI = {"ScanningSequence": "EP", "EchoTime": 80, "RepetitionTime": 5000}
MPR = {"ImageType": ["DERIVED", "SECONDARY", "MPR"]}
AGENT = {"ContrastBolusVolume": 7}
SERIES = [  # description, plane, slices, their step in mm, tags
    ("SURVEY", SAGITTAL, 3, 10, MPRAGE),
    ("t1_se_sag", SAGITTAL, 28, 5, {}),
    ("t1_mpr_sag", SAGITTAL, 70, 2, MPRAGE),
    ("t1_mpr_sag_MPR_Tra", AXIAL, 70, 2, MPRAGE),
    ("VT1W_3D_TFE cor", CORONAL, 70, 2, {"EchoTime": None}),
    ("T2W_SPIR", CORONAL, 47, 3, TSE),
    ("T2W_TSE", AXIAL, 28, 5, TSE),
    ("T2 IAC", AXIAL, 30, 1, TSE),
    ("FLAIR tra", AXIAL, 28, 5, FLAIR),
    ("3D FLAIR", SAGITTAL, 70, 2, FLAIR),
    ("cor", CORONAL, 70, 2, FLAIR | MPR),
    ("DWI b1000", AXIAL, 28, 5, EPI),
    ("dADC", AXIAL, 28, 5, EPI | {"ImageType": ["DERIVED", "PRIMARY", "ADC"]}),
    ("SWIp", AXIAL, 28, 5, {"ScanningSequence": "GR", "EchoTime": 20, "RepetitionTime": 30}),
    ("TOF", AXIAL, 20, 2, {"ScanningSequence": "GR", "EchoTime": 3.5, "RepetitionTime": 21}),
    ("t1_mpr_sag", SAGITTAL, 70, 2, MPRAGE | AGENT),
    ("tra", AXIAL, 70, 2, MPRAGE | MPR | AGENT),
    ("FLAIR +C", AXIAL, 70, 2, FLAIR),
    ("T2 C-spine", AXIAL, 35, 4, TSE),
]


def save_export(folder):
    for number, (description, plane, count, step, tags) in enumerate(SERIES, 1):
        named = {"SeriesNumber": number, "SeriesDescription": description, "PixelSpacing": [2, 2]}
        slices = series(pixels(count, number, (80, 80)), plane, **named | tags)
        for depth, one in enumerate(slices):
            one.ImagePositionPatient = (np.cross(plane[:3], plane[3:]) * step * depth).tolist()
        save(slices, folder, f"IM{number:02d}{{:03d}}")
    return folder
