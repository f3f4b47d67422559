"""`compact`: fewer entries that say as much. It plans first, and then applies the plan."""
