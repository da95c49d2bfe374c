import numpy as np
import SimpleITK as sitk

from ugac_med.data.registration import as_image
from ugac_med.data.sample import Sample
from ugac_med.targets.differences import with_own_anatomy

SHAPE = (60, 80, 80)
TUMOUR, FAULT = np.s_[20:40, 10:34, 10:34], np.s_[20:40, 46:70, 46:70]


def test_a_tumour_stays_in_the_anchor_and_a_fault_of_the_translation_does_not():
    t1, translation, partners_t1, anchor = np.random.default_rng(0).normal(1, 0.2, (4, *SHAPE))
    t1[TUMOUR], translation[TUMOUR], translation[FAULT] = 0.7, 2, 0.6
    t1[FAULT] = partners_t1[FAULT]
    own, partner = (
        [as_image(v, (1, 1, 1)) for v in both]
        for both in ((t1, translation), (partners_t1, anchor))
    )
    head = Sample("", t1[None], t1 > 0, np.eye(4), np.zeros((1, 3)))
    made = with_own_anatomy(anchor, head, own, partner, sitk.Transform(), contrast=1)
    assert made[TUMOUR].mean() > 1.95
    assert made[FAULT].mean() > 0.9
