"""The adaptive filter of Eq. 18, with its weights and schedules."""
