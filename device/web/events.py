"""The Events page."""

from flask import Blueprint

blueprint = Blueprint("events", __name__)
