"""Flask with SQLAlchemy's ORM, over a psycopg that reports too."""

import cmdstat.psycopg
import cmdstat.sqlalchemy
import cmdstat.wsgi
from flask import Blueprint, Flask, send_file
from flask.sessions import SecureCookieSessionInterface
from sqlalchemy import ForeignKey, create_engine, select, text
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship

engine = create_engine("postgresql+psycopg://")
cmdstat.sqlalchemy.instrument(engine)
cmdstat.psycopg.instrument()


class Base(DeclarativeBase):
    pass


class Product(Base):
    __tablename__ = "product"
    id: Mapped[int] = mapped_column(primary_key=True)
    price: Mapped[int]


class Line(Base):
    __tablename__ = "line"
    id: Mapped[int] = mapped_column(primary_key=True)
    cart: Mapped[int]
    product_id: Mapped[int] = mapped_column(ForeignKey("product.id"))
    product: Mapped[Product] = relationship()


class Visitors(SecureCookieSessionInterface):
    def open_session(self, app, request):
        """Flask calls this before it matches the path."""
        with engine.connect() as connection:
            connection.execute(text("SELECT :name AS visitor"), {"name": "hunter"})


def prices(cart):
    with Session(engine) as session, session.begin():
        for line in session.scalars(select(Line).filter_by(cart=cart).order_by(Line.product_id)):
            yield line.product.price


app, carts = Flask(__name__), Blueprint("carts", __name__)
app.session_interface = Visitors()
app.wsgi_app = cmdstat.wsgi.Middleware(app.wsgi_app)


@carts.get("/<int:cart>")
def total(cart):
    return str(sum(prices(cart)))


@app.get("/stream")
def stream():
    return map(str, prices(1))


@app.get("/file")
def file():
    return send_file(__file__)


@app.get("/broken")
def broken():
    raise RuntimeError("hunter")


app.register_blueprint(carts, url_prefix="/carts")
