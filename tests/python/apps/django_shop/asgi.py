import os

import cmdstat.asgi
import cmdstat.psycopg
from django.core.asgi import get_asgi_application

os.environ["DJANGO_SETTINGS_MODULE"] = "settings"


def pooled():
    from django.conf import settings

    settings.DATABASES["default"]["OPTIONS"] = {"pool": True}
    return get_asgi_application()


def doubled():
    cmdstat.psycopg.instrument()
    return cmdstat.asgi.Middleware(get_asgi_application())
