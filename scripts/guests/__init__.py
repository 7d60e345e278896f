"""What `scripts/machines` is made of: guests under QEMU, a container, and the checks of each."""
