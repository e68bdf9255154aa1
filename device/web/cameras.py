"""The Cameras page."""

from flask import Blueprint

blueprint = Blueprint("cameras", __name__)
