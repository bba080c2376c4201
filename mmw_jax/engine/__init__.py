"""Plans the work, maps it over trials and devices, and stores the outcomes."""
