"""Line plots, histograms and painted views."""
