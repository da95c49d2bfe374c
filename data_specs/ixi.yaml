# The IXI release (brain-development.org/ixi-dataset), unpacked into one folder:
#
#   IXI-T1/IXI002-Guys-0828-T1.nii.gz
#   IXI-T2/IXI002-Guys-0828-T2.nii.gz
#
#   ugac-med train --data_spec data_specs/ixi.yaml --dataset_dir /data/IXI
#
# docs/data-specs.md describes every key.
format: 1

# The folder that the patterns start from, relative to this file. --dataset_dir replaces it.
root: IXI

domains:
  t1:
    include: IXI-T1/*-T1.nii*
    # Scans to leave out, such as all of one hospital's:
    # exclude: IXI-T1/*-IOP-*
    # Registration takes seconds for each scan. Remove this line to use the whole release.
    max_scans: 100
    validation: IXI-T1/*-T1.nii*
  t2:
    include: IXI-T2/*-T2.nii*
    # exclude: IXI-T2/*-IOP-*
    max_scans: 100
    validation: IXI-T2/*-T2.nii*

# The part of a scan's path that names the person.
subject: 'IXI\d+'

# Of the people that validation matches, this many are held out. The others train.
max_pairs: 6
