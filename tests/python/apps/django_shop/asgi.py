import os

import cmdstat.asgi
import cmdstat.psycopg
from django.core.asgi import get_asgi_application

os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
cmdstat.psycopg.instrument()
application = cmdstat.asgi.Middleware(get_asgi_application())
