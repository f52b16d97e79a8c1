from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("shop", "0003_computed_defaults"),)
    operations = (
        migrations.AlterField("Customer", "id", models.BigAutoField(primary_key=True)),
        migrations.AlterField("Customer", "name", models.TextField()),
        migrations.AlterField(
            "Product", "price", models.DecimalField(max_digits=12, decimal_places=4)
        ),
    )
