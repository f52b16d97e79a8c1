from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("shop", "0001_initial"),)
    operations = (
        migrations.AddField("Customer", "is_active", models.BooleanField(default=True)),
        migrations.AddField(
            "Order",
            "status",
            models.CharField(
                max_length=10, default="new", choices=[("new", "new"), ("done", "done")]
            ),
            preserve_default=False,
        ),
        migrations.AddField("Order", "details", models.JSONField(default=dict)),
        migrations.AddField("Product", "stock", models.IntegerField(db_default=10)),
    )
