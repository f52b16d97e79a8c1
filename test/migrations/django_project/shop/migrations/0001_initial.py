from django.db import migrations, models


class Migration(migrations.Migration):
    operations = (
        migrations.CreateModel(
            "Customer",
            [
                ("id", models.AutoField(primary_key=True)),
                ("name", models.CharField(max_length=30)),
                ("phone", models.CharField(max_length=12, null=True)),
                ("fax", models.CharField(max_length=12, null=True)),
            ],
        ),
        migrations.CreateModel(
            "Product",
            [
                ("id", models.AutoField(primary_key=True)),
                ("sku", models.CharField(max_length=20, unique=True)),
                ("price", models.DecimalField(max_digits=8, decimal_places=2)),
            ],
        ),
        migrations.CreateModel(
            "Coupon",
            [("id", models.AutoField(primary_key=True)), ("percent", models.IntegerField())],
        ),
        migrations.CreateModel(
            "Tag",
            [
                ("id", models.AutoField(primary_key=True)),
                ("label", models.CharField(max_length=20)),
            ],
        ),
        migrations.CreateModel(
            "Order",
            [
                ("id", models.AutoField(primary_key=True)),
                ("customer", models.ForeignKey("Customer", models.CASCADE)),
                ("coupon", models.ForeignKey("Coupon", models.SET_NULL, null=True)),
                ("placed", models.DateField()),
                ("tags", models.ManyToManyField("Tag")),
            ],
        ),
    )
