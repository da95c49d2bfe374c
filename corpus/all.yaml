# The true pairs of the corpus, and some of its unpaired scans. Give its folder as --dataset_dir.
format: 1
domains:
  t1:
    include: unpaired/t1
    max_scans: 20
    pairs: [pairs/t1, variants/t1]
    exclude: [pairs/t1/mslong19*, pairs/t1/mslong20*]
    select: all
  t2:
    include: unpaired/t2
    max_scans: 20
    pairs: [pairs/t2, variants/t2]
    exclude: pairs/t2/mslong03_study1*
    select: all
  flair:
    # The others show no fat, so only their stripped copies serve.
    pairs: [pairs/flair/mscross*, variants/flair]
    select: all
