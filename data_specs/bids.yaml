# A BIDS dataset with T1w and T2w scans, with or without sessions:
#
#   sub-01/anat/sub-01_T1w.nii.gz
#   sub-02/ses-1/anat/sub-02_ses-1_run-2_T2w.nii.gz
#
#   ugac-med train --data_spec data_specs/bids.yaml --dataset_dir /data/my-study
#
# docs/data-specs.md describes every key.
format: 1

# The folder with dataset_description.json, relative to this file. --dataset_dir replaces it.
root: bids

domains:
  t1:
    # ** is any number of folders. Starting at sub-* keeps derivatives/ and sourcedata/ out.
    include: sub-*/**/anat/*_T1w.nii*
    # Scans to leave out, such as those with a contrast agent:
    # exclude: sub-*/**/anat/*_ce-*
    validation: sub-*/**/anat/*_T1w.nii*
  t2:
    include: sub-*/**/anat/*_T2w.nii*
    validation: sub-*/**/anat/*_T2w.nii*

# The part of a scan's path that names the person.
subject: 'sub-[A-Za-z0-9+]+'

# Up to this many people with exactly one scan in each domain are held out. The others train.
max_pairs: 4
