# As pairs.yaml, with the fat of the spin-echo T1s as dim as a gradient echo shows it.
format: 1
domains:
  t1:
    pairs: [pairs/t1, variants/t1, dim_fat/t1]
    exclude: pairs/t1/mslong*
    select: all
  t2:
    pairs: [pairs/t2, variants/t2, dim_fat/t2]
    exclude: pairs/t2/mslong*
    select: all
  flair:
    pairs: [pairs/flair/mscross*, variants/flair]
    select: all
