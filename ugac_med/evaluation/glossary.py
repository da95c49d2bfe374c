"""What each score means, for wherever it is shown."""

DEFINITIONS = {
    "registered": "yes if the real scan lay on another grid, and was moved rigidly onto the input. "
    "No if the two lay on one grid, and were taken to be aligned",
    "psnr": "peak signal-to-noise ratio against the real image, in dB. Higher is better",
    "ssim": "structural similarity to the real image. 1 is identical",
    "mae": "mean absolute error, in multiples of the head's mean. Lower is better",
    "colour_error": "mean absolute error, as a share of white. Lower is better",
    "mae_units": "mean absolute error, in the real scan's own units",
    "rmse": "root-mean-square error, in multiples of the head's mean. Lower is better",
    "expected_error": "the rmse that the model expected, without seeing the real scan",
    "detail": "sharpness, against the real scan's. 1 is as sharp, and 0.5 is a blur",
    "rho": "rank correlation of the uncertainty σ with the error. Higher is better",
    "rho_edges": "the same for a plain edge map, which rho must beat",
    "cover90": "share of the errors inside each voxel's own 90 % interval. It should be 0.9",
    "cover90_low": "cover90 in the third of the head with the least σ",
    "cover90_high": "cover90 in the third with the most σ",
    "lesion": "share of the lesions' real contrast that is kept. 1 is all, and 0 is erased",
    "lesion_cover": "cover90 inside the lesions: one that is missed should lie in the interval",
    "volume_ml": "the region's size inside the head, in millilitres",
    "real": "the real scan's mean in the region, in multiples of the head's mean",
    "bias": "the synthetic scan's mean less the real one's. Above 0 is too bright",
    "sigma": "mean uncertainty σ, in multiples of the head's mean",
    "ssim_lost": "ssim with the clean input, less ssim with the spoiled one. Lower is better",
    "amse": "how far noise moves the output: the area under its squared change. Lower is better",
    "assim": "the area under its ssim with the clean output. Higher is better, up to 0.3",
    "spread": "standard deviation within the output. A constant output has 0",
}
