"""The canvas, the editor, the palette and the dialogs."""
