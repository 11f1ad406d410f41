"""What happens in a clip and when: one detector for each kind of event."""
