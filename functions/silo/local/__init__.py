"""The whole stack on an emulator, and the demo."""
