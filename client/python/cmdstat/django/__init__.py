"""Reports a Django project's statements and requests.

INSTALLED_APPS += ["cmdstat.django"]
MIDDLEWARE.insert(0, "cmdstat.django.Middleware")
"""

from cmdstat.django._middleware import Middleware

__all__ = ["Middleware"]
