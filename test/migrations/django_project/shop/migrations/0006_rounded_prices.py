from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("shop", "0005_other_types"),)
    operations = (
        migrations.AlterField(
            "Product", "price", models.DecimalField(max_digits=12, decimal_places=1)
        ),
    )
