"""The main window, built from the features' actions and panels."""
