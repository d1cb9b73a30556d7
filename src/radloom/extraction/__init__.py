"""One image and one mask to features: settings, presets and feature maps."""
