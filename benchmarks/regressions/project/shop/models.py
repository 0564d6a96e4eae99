from django.db import models


class Customer(models.Model):
    name = models.CharField(max_length=40)


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE)
    state = models.CharField(max_length=10)
    total = models.IntegerField()
    invoice = models.BinaryField(default=b"")
