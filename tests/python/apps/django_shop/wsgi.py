import os

from django.core.wsgi import get_wsgi_application
from django.db import connection

os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
application = get_wsgi_application()

# With --preload this event is still in the master's batch at the fork, and must count once.
with connection.cursor() as cursor:
    cursor.execute("SELECT count(*) FROM product")
connection.close()
