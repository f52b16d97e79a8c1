"""The models as the last migration leaves them; "flush" empties their tables."""

from django.db import models
from django.db.models.functions import Random


class Client(models.Model):
    id = models.BigAutoField(primary_key=True)
    full_name = models.TextField()
    phone = models.IntegerField(null=True)
    is_active = models.BooleanField(default=True)
    lot = models.FloatField(db_default=Random())


class Product(models.Model):
    sku = models.CharField(max_length=20, primary_key=True)
    price = models.DecimalField(max_digits=12, decimal_places=1)
    stock = models.IntegerField(db_default=10)
    twice = models.GeneratedField(
        expression=models.F("stock") * 2, output_field=models.IntegerField(), db_persist=True
    )


class Tag(models.Model):
    label = models.CharField(max_length=20)


class Order(models.Model):
    client = models.ForeignKey(Client, models.CASCADE)
    status = models.CharField(max_length=10, choices=[("open", "open"), ("done", "done")])
    placed = models.DateTimeField()
    details = models.JSONField(default=dict)
    labels = models.ManyToManyField(Tag)
