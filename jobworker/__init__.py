"""Start long jobs on remote compute services and follow them to their end."""
