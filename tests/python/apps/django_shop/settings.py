SECRET_KEY = "test"
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = "django_shop.urls"
INSTALLED_APPS = ["django_shop"]
MIDDLEWARE = ["django_shop.urls.find_visitor"]
DATABASES = {
    "default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"},
    "notes": {"ENGINE": "django.db.backends.sqlite3", "NAME": "./notes.db"},
}
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["stderr"]},
}
