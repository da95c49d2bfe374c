"""DICOM series, assembled frame by frame on pydicom."""
