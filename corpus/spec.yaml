# Give the folder that `python -m corpus` wrote as --dataset_dir.
format: 1
domains:
  t1: {include: unpaired/t1, pairs: pairs/t1, select: all}
  t2: {include: unpaired/t2, pairs: pairs/t2, select: all}
  flair: {pairs: pairs/flair, select: all}
