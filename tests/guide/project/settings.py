SECRET_KEY = "test"
ALLOWED_HOSTS = ["testserver"]
ROOT_URLCONF = "shop.views"
INSTALLED_APPS = ["shop"]
MIDDLEWARE = []
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": "shop",
        "OPTIONS": {"application_name": "web"},
    },
}
TIME_ZONE = "UTC"
