"""What a study yields: its summary, patient flow, subgroups and result directory."""
