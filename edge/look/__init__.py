"""The look of each part of the view, given that of the whole scene."""
