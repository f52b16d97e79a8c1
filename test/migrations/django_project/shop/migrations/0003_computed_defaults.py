from django.db import migrations, models
from django.db.models.functions import Random


class Migration(migrations.Migration):
    dependencies = (("shop", "0002_constant_defaults"),)
    operations = (
        migrations.AddField("Customer", "lot", models.FloatField(db_default=Random())),
        migrations.AddField(
            "Product",
            "twice",
            models.GeneratedField(
                expression=models.F("stock") * 2,
                output_field=models.IntegerField(),
                db_persist=True,
            ),
        ),
    )
