"""The sentences of a verdict. Each says what was found, and what to do."""

from ugac_med.remarks import UNCHECKED

SIMULATED = (
    "The model was trained on simulated heads alone: its output on real scans is not valid. "
    "Train it on real ones."
)
UNFINISHED = (
    "The model's training has not finished, so nothing says how far to trust it. Resume it."
)
_AGAIN = "Look at its pictures, and train it again."
TRAINING = {
    "collapse": f"The model's training warned that its output had collapsed. {_AGAIN}",
    "copy": "The model's training warned that it nearly copies its input. Unless the two domains "
    "look alike, train it again.",
    "inverted": f"The model's training warned that its contrast is inverted. {_AGAIN}",
}
TALLER = (
    f"{UNCHECKED}the parts outside what the model saw. It covers {{:.0f}} mm from foot to head, "
    "and the training scans at most {:.0f} mm."
)

SIDES = {
    (0, 1): "right",
    (0, -1): "left",
    (1, 1): "front",
    (1, -1): "back",
    (2, 1): "top",
    (2, -1): "bottom",
}
CHECKS = {
    "negated": "Its air is brighter than its head: it looks like a negated or inverted scan, not "
    "a {source}. Invert it back.",
    "size": "It looks like a {likely}, but its head is {length:.0f} mm long, and those in training "
    "{least:.0f} to {most:.0f} mm. Check the voxel size in its header. If that is right, as for "
    "an animal, train on such scans.",
    "uneven": "It changes {times:.1f} times as fast along one axis as along the others. Check the "
    "voxel size in its header, above all the distance between slices.",
    "misplaced": "Its header seems to name the wrong axes: the face points to its {front}, and "
    "the crown to its {top}. Check the orientation in a viewer, and correct the header.",
    "other_contrast": "It looks like a {likely}, not a {source}. Check that it is the right scan, "
    "or choose another --direction.",
    "other_input": "Its {other} looks like a {other_likely}. Check that it is the right scan.",
    "flat": "Its translation is nearly flat. If all are, the model has collapsed: train it again.",
    "copied": "Its translation is nearly a copy of it. Check its contrast, and the model.",
}

_ADAPT = "Give the scan as it left the scanner, or adapt the model to such scans."
UNUSUAL = f"It is unusual in many small ways. Look at its translation. {_ADAPT}"
_LEVEL = "Its brain's brightness, against its scalp's, is unlike that in training. Look for "
_LEVEL += "shading, wrap-around or a changed grey scale. " + _ADAPT
ABOVE = {
    "relative_sigma": "Its uncertainty is {times:.1f} times that of any training {noun}. Look at "
    "where its uncertainty map is bright.",
    "round_trip": "Translated there and back, it differs from itself {times:.1f} times as much as "
    "any training {noun}. Look for noise, artefacts and an unusual contrast.",
    "return_sigma": "The model is {times:.1f} times as unsure of the way back from its translation "
    "as for any training {noun}. Look for artefacts and an unusual contrast.",
    "drift": "Translated there and back, whole regions of it change in brightness. Look for "
    f"shading, signal loss or a changed grey scale. {_ADAPT}",
    "output_detail": "Its translation has more fine detail than any in training. Look for noise "
    "or stripes in the scan, and denoise it.",
    "output_shading": "Its translation is {times:.1f} times as unevenly bright as any in training. "
    "Look for a large lesion or signal loss, or correct its bias field, as with N4.",
    "output_level": _LEVEL,
    "level": _LEVEL,
    "output_spread": f"Its translation has more contrast than any in training. {_ADAPT}",
    "holes": "Its translation has dark holes in the brain, such as black ventricles. Fluid that is "
    f"as black as air causes that. {_ADAPT}",
    "tail": f"Its contrast is harsher than any training {{noun}}'s. {_ADAPT}",
    "detail": "It has {times:.1f} times the fine detail of any training {noun}. Look for noise, "
    "stripes or sharpening, and denoise it.",
    "stray": "The air around its head is {times:.1f} times as uneven as in any training {noun}. "
    "Look for noise, ghosts and motion, and give a better scan.",
    "dented": "The outline of its head is unlike any in training. Look for signal loss, "
    "wrap-around, ghosts or a cropped head, and give a better scan.",
    "noise": "It is {times:.1f} times as grainy as any training {noun}. Denoise it.",
    "shading": "It is {times:.1f} times as unevenly bright as any training {noun}. Correct its "
    "bias field, as with N4.",
}
ABOVE["sigma"] = ABOVE["relative_sigma"]
BELOW = ABOVE | {
    "output_detail": "Its translation has less detail than any in training. Look for blur or "
    "motion in the scan, and give a sharper one.",
    "output_spread": f"Its translation has less contrast than any in training. {_ADAPT}",
    "tail": f"Its contrast is flatter than any training {{noun}}'s. {_ADAPT}",
    "detail": "It has less detail than any training {noun}. Look for blur, motion or a flattened "
    "grey scale, and give a sharper scan.",
}
