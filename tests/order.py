"""How the files go to xdist's workers, so that both end at about the same time."""

from xdist.scheduler import LoadFileScheduling

# Beginnings of paths, the slowest first. The files of a group go to one worker, since they share
# what is slow to make: the server of forks, the browsers, heads or their registrations.
FIRST = (
    (
        "tests/training/test_ranks",
        "tests/training/test_resume",
        "tests/workflows/test_bundle",
        "tests/workflows/test_translate",
    ),
    ("tests/report/",),
    (
        "tests/workflows/test_monai_habits",
        "tests/training/test_devices",
        "tests/data/test_any_head",
        "tests/corpus/test_variants",
        "tests/simulation/",
    ),
    ("tests/training/test_recipes", "tests/training/test_formats", "tests/test_manual"),
    ("tests/training/test_pairs",),
    ("tests/workflows/test_pictures",),
    ("tests/released/",),
    ("tests/training/test_other_domains",),
    ("tests/workflows/test_painted_labels",),
    ("tests/batch/test_real_exports",),
    ("tests/test_shipped_model",),
    ("tests/inference/",),
    ("tests/evaluation/",),
    ("tests/workflows/test_export",),
    ("tests/data/",),
)


def place_of(nodeid):
    return next((n for n, paths in enumerate(FIRST) if nodeid.startswith(paths)), len(FIRST))


class Scheduling(LoadFileScheduling):
    def __init__(self, config, log):
        config.option.loadscopereorder = False  # it would put the files of many quick tests first
        super().__init__(config, log)

    def _split_scope(self, nodeid):
        place = place_of(nodeid)
        return FIRST[place][0] if place < len(FIRST) else super()._split_scope(nodeid)
