"""To be deleted once nothing imports it."""

from ugac_med.store.former_names import current_name as current_name
