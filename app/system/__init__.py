"""What the editor needs of the desktop and the process."""
