# MR to CT and back, from unpaired head scans in two folders:
#
#   ugac-med train --data_spec data_specs/mr_ct.yaml --dataset_dir /data/heads
#   ugac-med translate new_scans out --model runs/mrct --direction mr_to_ct
#
# docs/data-specs.md describes every key.
format: 1

# The folder that the patterns start from, relative to this file. --dataset_dir replaces it.
root: heads

domains:
  # Scans of one MR contrast. Name the domain t1 or t2 to have other contrasts left out.
  mr:
    include: mr
  # A domain named ct reads DICOM of that modality.
  ct:
    include: ct
    # The translation, α and σ are then in Hounsfield units. Values outside are clipped.
    intensity: {method: window, window: [-1000, 1500]}
